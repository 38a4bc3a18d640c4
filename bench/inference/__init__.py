"""From images to predictions, with a saved model."""
