"""Model files and run folders, with the migration of their earlier versions."""
