"""A short time on a GPU machine with no network: what runs there, and the file that comes back."""
