"""Records and verified images in, the HTML page and the exports out. Nothing here computes a figure."""
