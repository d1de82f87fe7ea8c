"""The brands that phishing most often imitates, with the names of their own domains.

Trained models weigh features that come from these lists, so a change needs new models. Who owns a site is decided by
the far larger table in `_shared.brands`.
"""

import re

# As a title would spell it, and the labels before the public suffix.
BRANDS = {
    "paypal": "paypal paypalobjects", "microsoft": "microsoft microsoftonline live office msauth msftauth azure bing",
    "outlook": "outlook live office microsoft microsoftonline",
    "office 365": "office office365 microsoft microsoftonline",
    "onedrive": "live onedrive microsoft sharepoint", "sharepoint": "sharepoint microsoft microsoftonline",
    "apple": "apple icloud", "icloud": "icloud apple", "google": "google youtube", "gmail": "google gmail",
    "facebook": "facebook fb meta", "instagram": "instagram facebook", "whatsapp": "whatsapp", "linkedin": "linkedin",
    "twitter": "twitter x", "amazon": "amazon aws", "netflix": "netflix", "ebay": "ebay", "yahoo": "yahoo",
    "aol": "aol yahoo", "adobe": "adobe", "dropbox": "dropbox", "docusign": "docusign", "wetransfer": "wetransfer",
    "spotify": "spotify", "steam": "steampowered steamcommunity", "roblox": "roblox", "alibaba": "alibaba",
    "rakuten": "rakuten", "dhl": "dhl", "fedex": "fedex", "usps": "usps", "royal mail": "royalmail",
    "chase": "chase", "wells fargo": "wellsfargo", "bank of america": "bankofamerica", "citibank": "citi citibank",
    "american express": "americanexpress", "hsbc": "hsbc", "barclays": "barclays", "santander": "santander",
    "bradesco": "bradesco", "credit agricole": "credit-agricole", "sparkasse": "sparkasse", "coinbase": "coinbase",
    "binance": "binance", "metamask": "metamask", "at&t": "att", "xfinity": "xfinity comcast", "swisscom": "swisscom",
}  # fmt: skip
_NAMED = re.compile(rf"(?<![a-z])({'|'.join(map(re.escape, BRANDS))})(?![a-z])")
# Brands whose titles are not in Latin letters.
LOCAL_NAMES = re.compile(
    "楽天|メルカリ|三井住友|三菱ufj|みずほ|りそな|ゆうちょ|イオン|セゾン|エポス|ドコモ|ソフトバンク"
    "|えきねっと|ヤマト|佐川|アマゾン|네이버|카카오|支付宝|淘宝|网易|сбер|госуслуги"
)
_SECOND_LEVELS = frozenset(("co", "com", "org", "net", "gov", "ac", "ne", "or", "edu", "gob"))


def brand_in(title: str) -> str | None:
    named = _NAMED.search(title)
    return named[1] if named else None


def site_label(host: str) -> str:
    """`example` for `www.example.co.uk`. Rough but quick, for the hundreds of links on a page."""
    labels = host.rsplit(".", 3)
    is_deep = len(labels) > 2 and labels[-2] in _SECOND_LEVELS
    return labels[-3] if is_deep else labels[max(-2, -len(labels))]
