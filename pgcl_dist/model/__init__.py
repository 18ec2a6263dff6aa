"""The encoder, its loss, its plain reference and its frozen format."""
