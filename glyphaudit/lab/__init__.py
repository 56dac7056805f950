"""The GlyphLab data generator and the small models."""
