"""The GlyphLab data and two small models."""

PROTOCOL_SEED = 20261020
PROTOCOL_SAMPLES = 240
PROTOCOL_EPOCHS = 200
