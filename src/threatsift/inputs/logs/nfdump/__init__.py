"""NetFlow and IPFIX, as nfcapd stores them and nfdump prints them."""
