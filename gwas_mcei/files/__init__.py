"""Files of any kind: reading text, and publishing what we write."""
