"""Tables, plots and HTML, from results."""
