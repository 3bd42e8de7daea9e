"""Reading tables as labs save them."""
