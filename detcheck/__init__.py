"""A pytest gate that tells whether an object detector became slower or less accurate."""
