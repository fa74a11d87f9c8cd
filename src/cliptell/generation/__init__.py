"""From next-token probabilities to a caption: beam search, sampling, and the choice among them."""
