"""The library suite: restoration, audio and research models, as their own packages build them."""
