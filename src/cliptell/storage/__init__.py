"""What is kept on disk: model folders, features, results, pretrained weights and the cache."""
