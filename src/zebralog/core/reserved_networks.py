"""The networks that hold no public address. `ipaddress` has such lists too, but they differ between its releases."""

# A site's own machines. With them is the range that a carrier shares among its customers.
PRIVATE_IPV4 = (
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
)  # fmt: skip
PRIVATE_IPV6 = ("::/127", "fc00::/7", "fe80::/10", "fec0::/10")
# All that the internet does not route, but for the ranges of examples. Of IPv6, that is all outside 2000::/3.
UNROUTED = (*PRIVATE_IPV4, "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "::/3", "4000::/2", "8000::/1")
DOCUMENTATION = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")
