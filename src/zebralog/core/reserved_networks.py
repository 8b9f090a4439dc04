"""The networks that hold no visitor's own address. The lists of `ipaddress` differ between its releases."""

# A site's own machines. With them is the range that a carrier shares among its customers.
PRIVATE_IPV4 = (
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
)  # fmt: skip
PRIVATE_IPV6 = ("::/127", "fc00::/7", "fe80::/10", "fec0::/10")
# All that the internet does not route, but for the ranges of examples. Of IPv6, that is all outside 2000::/3.
UNROUTED = (*PRIVATE_IPV4, "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "::/3", "4000::/2", "8000::/1")
DOCUMENTATION = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")
# Many sites stand behind it and log only its addresses.
CLOUDFLARE = (
    "103.21.244.0/22", "103.22.200.0/22", "103.31.4.0/22", "104.16.0.0/13", "104.24.0.0/14", "108.162.192.0/18",
    "131.0.72.0/22", "141.101.64.0/18", "162.158.0.0/15", "172.64.0.0/13", "173.245.48.0/20", "188.114.96.0/20",
    "190.93.240.0/20", "197.234.240.0/22", "198.41.128.0/17", "2400:cb00::/32", "2405:8100::/32", "2405:b500::/32",
    "2606:4700::/32", "2803:f800::/32", "2a06:98c0::/29", "2c0f:f248::/32",
)  # fmt: skip
