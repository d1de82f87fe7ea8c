"""What a page talks about, in the languages that phishing uses most. Each topic's weight is learned."""

from threatsift.names.brands import IMITATED

TOPICS = {
    "passwords": "password passwort kennwort passcode passe contraseña clave senha wachtwoord hasło heslo şifre parola "
    "lösenord passord adgangskode salasana jelszó sandi пароль κωδικός 密码 密碼 パス 暗証 비밀 khẩu pin",
    "signing in": "login signin logon sign log anmelden anmeldung einloggen connexion connecter identifiant ingresar "
    "iniciar sesión usuario usuário entrar acessar acesso accedi accesso inloggen zaloguj logowanie giriş masuk войти "
    "вход 登录 登入 ログ 로그 username userid webmail mailbox authenticate authentication credentials",
    "accounts": "account konto compte cuenta conta rekening hesap akun аккаунт 账号 账户 帳號 アカ email mail courriel "
    "correo メー 邮箱 phone id",
    "checks": "verify verification confirm validate unlock restore update identity suspended locked unusual expired "
    "incorrect invalid required bestätigen vérifier confirmer verificar confirmar confirme verifica conferma 確認 验证 "
    "continue continuar continuer weiter secure security forgot forgotten vergessen oublié olvidaste esqueci 忘れ 忘记",
    "money": "bank banking banco banca banque card cvv billing payment wallet refund tarjeta cartão carte karte "
    "kreditkarte cpf iban ssn 銀行 银行 カー",
    "brands": " ".join(brand.key for brand in IMITATED.values() if brand.key in brand.titles)
    + " itunes hotmail office netbank",
}
