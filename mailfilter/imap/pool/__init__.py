"""Watch every user of a mail server through one master login and a few connections."""
