"""What a results file says of each video, in either layout, and who wrote each part of it."""
