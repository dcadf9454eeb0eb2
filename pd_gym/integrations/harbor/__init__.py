"""Tasks as a Harbor dataset. task/ and image/ are the templates of its directories."""
