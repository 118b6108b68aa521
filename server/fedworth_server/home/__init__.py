"""The home folder: keys, certificates, the database, and their backups."""
