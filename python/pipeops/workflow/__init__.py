"""From labelled recordings to a saved model, its score and its predictions."""
