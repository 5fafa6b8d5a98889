"""Reading anyone's file of predictions."""
