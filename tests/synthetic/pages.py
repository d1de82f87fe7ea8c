"""Pages written for the tests. Every address in them is reserved for examples."""

PHISHING = """<!doctype html>
<html><head><meta charset="utf-8"><meta name="robots" content="noindex"><title>Example Bank: verify your account</title>
<link rel="stylesheet" href="css/style.css"></head>
<body><div class="login"><img src="img/logo.png">
<p>Your account has been locked after unusual activity. Confirm your identity to restore access.</p>
<form action="next.php" method="post">
<input type="text" name="email" placeholder="Email address">
<input type="password" name="pass" placeholder="Password">
<input type="text" name="cardnumber" placeholder="Card number"><input type="text" name="cvv" placeholder="CVV">
<button type="submit">Continue</button></form>
<a href="#">Forgot your password?</a> <a href="#">Privacy</a> <a href="#">Legal</a></div></body></html>
"""
_LINKS = "".join(f'<li><a href="/{name}/">{name.title()}</a></li>' for name in ("recipes", "seasons", "about", "blog"))
ORDINARY = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Growing tomatoes on a balcony</title>
<meta name="description" content="Soil, light and water for tomatoes in pots"></head>
<body><nav><ul>{_LINKS}</ul></nav><article><h1>Growing tomatoes on a balcony</h1>
<p>Tomatoes do well in pots if they get six hours of sun. Choose a bush variety, and a pot of twenty litres.</p>
<p>Water in the morning, and feed the plants each week once the first flowers open. Pick the fruit as it ripens,
and bring the last green ones indoors before the frost.</p></article></body></html>
"""


def warc_record(url, body, status="200 OK", headers="Content-Type: text/html"):
    response = f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body
    fields = f"WARC-Type: response\r\nWARC-Target-URI: {url}\r\nContent-Type: application/http; msgtype=response"
    return f"WARC/1.0\r\n{fields}\r\nContent-Length: {len(response)}\r\n\r\n".encode() + response + b"\r\n\r\n"
