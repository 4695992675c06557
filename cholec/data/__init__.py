"""From users' videos and annotations to prepared datasets."""
