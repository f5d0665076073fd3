"""The MCLBO, its encoders and decoders, and the choice of alpha. Never sees a trait."""
