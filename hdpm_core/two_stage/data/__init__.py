"""From labelled images to the views and folds that training draws from."""
