"""Finding video files, reading frames from them by presentation time, and cutting them in shots."""
