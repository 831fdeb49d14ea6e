"""Tables, SARIF, pictures and the page. It is handed rows, and knows no database."""
