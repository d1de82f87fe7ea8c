"""Brands and their registered domains. This is no allow-list: anyone can publish under some of those domains."""

import gzip
import re
from functools import cache

import polars as pl

from threatsift._util.threads import once
from threatsift.names import LISTS

BRAND_SITES = LISTS / "brand-sites.txt.gz"
# The names that phishing most often borrows, each with domains of its own. Whoever owns the first in `BRAND_SITES`
# lends it the rest of theirs. Names that are also everyday words are left out, unless they are very often imitated.
IMITATED = {
    "paypal": "paypal.com", "microsoft": "microsoft.com microsoftonline.com office.com live.com sharepoint.com",
    "office365": "microsoft.com office365.com", "outlook": "microsoft.com outlook.com",
    "onedrive": "microsoft.com onedrive.com", "sharepoint": "microsoft.com sharepoint.com",
    "microsoftonline": "microsoft.com microsoftonline.com",
    "hotmail": "microsoft.com hotmail.com", "apple": "apple.com icloud.com", "appleid": "apple.com icloud.com",
    "icloud": "apple.com icloud.com", "itunes": "apple.com itunes.com", "google": "google.com youtube.com",
    "gmail": "google.com gmail.com", "facebook": "facebook.com meta.com", "instagram": "instagram.com facebook.com",
    "whatsapp": "whatsapp.com", "telegram": "telegram.org t.me", "linkedin": "linkedin.com", "tiktok": "tiktok.com",
    "twitter": "twitter.com x.com", "discord": "discord.com", "amazon": "amazon.com amazonaws.com",
    "netflix": "netflix.com", "ebay": "ebay.com", "yahoo": "yahoo.com yahoo.co.jp", "aol": "aol.com",
    "adobe": "adobe.com", "dropbox": "dropbox.com", "docusign": "docusign.com docusign.net", "okta": "okta.com",
    "wetransfer": "wetransfer.com", "spotify": "spotify.com", "roblox": "roblox.com", "airbnb": "airbnb.com",
    "steamcommunity": "steampowered.com steamcommunity.com", "steampowered": "steampowered.com",
    "alibaba": "alibaba.com", "shopee": "shopee.com", "allegro": "allegro.pl", "olx": "olx.com olx.pl",
    "vinted": "vinted.com", "leboncoin": "leboncoin.fr", "mercadolibre": "mercadolibre.com", "walmart": "walmart.com",
    "rakuten": "rakuten.com rakuten.co.jp rakuten-card.co.jp rakuten-bank.co.jp rakuten-sec.co.jp",
    "mercari": "mercari.com", "docomo": "docomo.ne.jp nttdocomo.co.jp", "softbank": "softbank.jp",
    "paypay": "paypay.ne.jp paypay-bank.co.jp paypay-card.co.jp", "smbc": "smbc.co.jp smbc-card.com",
    "mufg": "mufg.jp", "mizuho": "mizuhobank.co.jp mizuho-fg.co.jp mizuhogroup.com", "jcb": "jcb.co.jp",
    "aeon": "aeon.co.jp aeon.com aeonbank.co.jp", "saison": "saisoncard.co.jp", "naver": "naver.com",
    "dhl": "dhl.com dhl.de", "fedex": "fedex.com", "usps": "usps.com", "royalmail": "royalmail.com",
    "evri": "evri.com", "dpd": "dpd.com dpd.co.uk dpd.de", "auspost": "auspost.com.au", "postnl": "postnl.nl",
    "canadapost": "canadapost.ca canadapost-postescanada.ca", "correos": "correos.es", "correios": "correios.com.br",
    "laposte": "laposte.fr laposte.net", "chronopost": "chronopost.fr", "inpost": "inpost.pl",
    "japanpost": "japanpost.jp", "chase": "chase.com", "wellsfargo": "wellsfargo.com",
    "bankofamerica": "bankofamerica.com", "citibank": "citi.com citibank.com", "capitalone": "capitalone.com",
    "americanexpress": "americanexpress.com", "amex": "americanexpress.com", "mastercard": "mastercard.com",
    "usaa": "usaa.com", "navyfederal": "navyfederal.org", "truist": "truist.com", "schwab": "schwab.com",
    "venmo": "venmo.com", "cashapp": "cash.app", "revolut": "revolut.com", "scotiabank": "scotiabank.com",
    "interac": "interac.ca", "desjardins": "desjardins.com", "hsbc": "hsbc.com hsbc.co.uk",
    "barclays": "barclays.co.uk barclays.com", "lloyds": "lloydsbank.com lloydsbank.co.uk lloyds.com",
    "natwest": "natwest.com", "santander": "santander.com santander.co.uk bancosantander.es santanderbank.com",
    "bbva": "bbva.com bbva.es bbva.mx", "caixabank": "caixabank.es", "bradesco": "bradesco.com.br banco.bradesco",
    "itau": "itau.com.br", "bancolombia": "bancolombia.com grupobancolombia.com", "rabobank": "rabobank.nl",
    "creditagricole": "credit-agricole.fr credit-agricole.com", "societegenerale": "societegenerale.fr",
    "intesasanpaolo": "intesasanpaolo.com", "postbank": "postbank.de", "commerzbank": "commerzbank.de",
    "commbank": "commbank.com.au", "westpac": "westpac.com.au", "coinbase": "coinbase.com", "binance": "binance.com",
    "metamask": "metamask.io", "trezor": "trezor.io", "ledger": "ledger.com", "kucoin": "kucoin.com",
    "trustwallet": "trustwallet.com", "walletconnect": "walletconnect.com walletconnect.org", "opensea": "opensea.io",
    "uniswap": "uniswap.org", "pancakeswap": "pancakeswap.finance", "robinhood": "robinhood.com", "att": "att.com",
    "xfinity": "xfinity.com comcast.net", "verizon": "verizon.com verizonwireless.com", "swisscom": "swisscom.ch",
    "telstra": "telstra.com.au telstra.com", "irs": "irs.gov", "hmrc": "hmrc.gov.uk", "mygov": "my.gov.au",
    "ameli": "ameli.fr", "ezpass": "e-zpassny.com e-zpassiag.com",
}  # fmt: skip


def brand_key(name: str) -> str:
    """`wellsfargo` for `Wells Fargo`: brands are known by this spelling."""
    return re.sub(r"\W", "", name.lower())


@once
def brand_table() -> pl.DataFrame:
    """A row for each `brand` and registered domain (`site`)."""
    listed = pl.read_csv(
        gzip.decompress(BRAND_SITES.read_bytes()), separator="\t", comment_prefix="#", has_header=False,
        new_columns=["brand", "site"], infer_schema=False,
    )  # fmt: skip
    named = pl.DataFrame({"brand": list(IMITATED), "site": [sites.split() for sites in IMITATED.values()]})
    owners = named.select("brand", pl.col("site").list.first()).join(listed.rename({"brand": "owner"}), on="site")
    lent = owners.drop("site").join(listed, left_on="owner", right_on="brand").drop("owner")
    return pl.concat([listed, named.explode("site"), lent]).unique().sort("brand", "site")


@cache
def _grouped(key: str, value: str) -> dict[str, frozenset[str]]:
    return {name: frozenset(values) for name, values in brand_table().group_by(key).agg(value).iter_rows()}


def sites_of(brand: str) -> frozenset[str]:
    return _grouped("brand", "site").get(brand_key(brand), frozenset())


def brands_of(site: str) -> frozenset[str]:
    return _grouped("site", "brand").get(site, frozenset())


def have_one_owner(site: str, other: str) -> bool:
    return site == other or not brands_of(site).isdisjoint(brands_of(other))
