"""Reading and writing annotation files. Each format is a package that implements `annotations.Format`."""
