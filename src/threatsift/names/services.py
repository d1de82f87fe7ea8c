"""Services whose good name says nothing of a URL under it. These add to what `domains` knows."""

# Their customers each get a name under these domains, which the Public Suffix List does not say.
HOSTING = (
    "godaddysites.com", "weeblysite.com", "mybluehost.me", "teachable.com", "thinkific.com", "gitbook.io",
    "myportfolio.com", "tilda.ws", "squarespace.com", "mystrikingly.com", "strikingly.com", "jimdosite.com",
    "jimdofree.com", "company.site", "odoo.com", "tripod.com", "multiscreensite.com", "hubspotpagebuilder.com",
    "hs-sites.com", "yolasite.com", "site123.me", "webnode.page", "webnode.com", "ukit.me", "webwave.dev",
    "mailchimpsites.com", "ubpages.com", "activehosted.com", "formstack.com", "typeform.com", "paperform.co",
    "caspio.com", "glide.page", "softr.app", "zohosites.com", "nationbuilder.com", "livejournal.com", "tumblr.com",
    "substack.com", "gorgias.help", "zendesk.com", "freshdesk.com", "screenconnect.com", "b-cdn.net", "filesusr.com",
    "backblazeb2.com", "wasabisys.com", "myqcloud.com", "aliyuncs.com", "myhuaweicloud.com", "oraclecloud.com",
    "appdomain.cloud", "googleusercontent.com", "dropboxusercontent.com", "amazonaws.com", "windows.net",
    "infura-ipfs.io", "fleek.co", "surge.sh", "bitballoon.com", "netlify.com", "railway.app", "codeanyapp.com",
    "cloudwaysapps.com", "wpengine.com", "kinsta.cloud", "secureserver.net", "inmotionhosting.com", "webhostbox.net",
    "temporary.site", "contaboserver.net", "your-server.de", "ovh.net", "16clouds.com", "crazydomains.com", "home.pl",
    "nazwa.pl", "free.fr", "at.ua", "ucoz.pl", "ucoz.net", "ucoz.ru", "tw1.ru", "tmweb.ru", "swtest.ru", "xsph.ru",
    "beget.tech", "nichost.ru", "1gb.ru", "regruhosting.ru", "hoster-test.ru", "esy.es", "hol.es", "pe.hu",
    "16mb.com", "890m.com", "webcindario.com", "rf.gd", "ct.ws", "gt.tc", "fwh.is", "free.nf", "unaux.com",
    "epizy.com", "infinityfreeapp.com", "work.gd", "eu.cc", "co.vu", "qzz.io", "page.link", "nip.io", "sslip.io",
    "wikaba.com", "dns04.com", "dns05.com", "dynamic-dns.net", "myddns.me", "myddns.com", "freeddns.com",
    "freedynamicdns.net", "anondns.net", "zzux.com", "otzo.com",
)  # fmt: skip
# The names under those domains that the service keeps for itself.
PROVIDERS_OWN = r"^(app|api|login|account|admin|support|help|docs|status|console|(static|secure)\d?)\.[^.]+\.[^.]+$"
SHORTENERS = (
    "bit.ly", "bitly.com", "t.co", "tinyurl.com", "goo.gl", "ow.ly", "is.gd", "v.gd", "buff.ly", "cutt.ly", "t.ly",
    "rb.gy", "rebrand.ly", "shorturl.at", "s.id", "tiny.cc", "lnkd.in", "reurl.cc", "clck.ru", "qrco.de", "x.gd",
    "u.to", "dlvr.it", "trib.al", "share.google", "linkvertise.com", "we.tl",
)  # fmt: skip
# Hosts, and the paths on them, at which anyone can publish a page, a form or a file.
OPEN_PLACES = (
    r"^((sites|docs|drive|script)\.google\.com|forms\.(gle|office\.com|microsoft\.com)|(sway|forms)\.cloud\.microsoft"
    r"|sway\.office\.com|onedrive\.live\.com|1drv\.ms|customervoice\.microsoft\.com|(new\.)?express\.adobe\.com"
    r"|(indd|spark)\.adobe\.com|ipfs\.io|cloudflare-ipfs\.com|gateway\.pinata\.cloud|telegra\.ph|graph\.org|linktr\.ee"
    r"|form\.jotform\.com|formspree\.io|mediafire\.com|docsend\.com|t\.me|mailchi\.mp)$"
)
# Links that these services make up themselves, as host and path. They read the same whoever shares what.
DOCUMENTS = (
    r"^([\w-]+\.sharepoint\.com/(:\w:/|sites/|teams/|personal/|_layouts/|$)|1drv\.ms/|onedrive\.live\.com/"
    r"|(docs|drive)\.google\.com/|forms\.(gle|office\.com|microsoft\.com|cloud\.microsoft)/|form\.jotform\.com/\d+$"
    r"|docsend\.com/view/|[\w-]+\.awsapps\.com/(start|mail)|[\w-]+\.myshopify\.com/\d+/(orders|checkouts|invoices)/"
    r"|lh\d\.googleusercontent\.com/)"
)
# Mail services that count clicks under their own domains.
TRACKERS = (
    "list-manage.com", "mandrillapp.com", "sendgrid.net", "awstrack.me", "hubspotlinks.com", "hubspotemail.net",
    "rs6.net", "exct.net", "exacttarget.com", "klclick.com", "klclick1.com", "klclick2.com", "klclick3.com",
    "createsend.com", "createsend1.com", "cmail19.com", "cmail20.com", "mjt.lu", "sparkpostmail.com", "spgo.io",
    "pstmrk.it", "convertkit-mail.com", "convertkit-mail2.com", "kit-mail3.com", "mlsend.com", "mailerlite.com",
    "sendibt2.com", "sendibt3.com", "sendibm1.com", "sendibm3.com", "acemlna.com", "acemlnb.com", "aweber.com",
    "e2ma.net", "eloqua.com", "en25.com", "pardot.com", "customeriomail.com", "intercom-clicks.com",
    "govdelivery.com", "lnks.gd", "beehiiv.com", "mailgun.org", "mailgun.net", "emlnk.com", "dmtrk.net",
)  # fmt: skip
# The same services on a sender's own domain: the name in front of it, and the path.
TRACKER_NAME = (
    r"^((ablink|clicks?|clk|cl|links?|lnk|track(ing)?|trk|e?mail(er|ing|s)?|em|e|t|r|go|news(letters?)?|info|url|view)"
    r"\d*(\.|$)){1,3}$"
)
TRACKER_PATH = (
    r"^((ls|wf|uni/ls|track)/click(\?|/\d)|\?qs=[0-9A-Za-z_-]{40}|c/eJ|e/c/eyJ|(ss/c|f/a|[tu]/click|CL0|mk/cl/f|e3t/Ctc)/"
    r"|r/\?id=|click/\d+\.\d+/|[uz]/click\?)"
)
