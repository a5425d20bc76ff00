"""The delivery-path proxy: SMTP or LMTP in, the next hop out, and no queue in between."""
