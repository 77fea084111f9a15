"""The vision suite: static exports of image libraries' families, with PyTorch as the truth."""
