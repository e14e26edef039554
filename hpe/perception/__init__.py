"""The networks that find people, faces and eyes, and the pipeline that calls them."""
