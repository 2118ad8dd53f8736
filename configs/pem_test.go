package configs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
)

func block(kind string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
}

func selfSigned(t testing.TB) (certificate, key []byte) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"app.example"}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ = x509.MarshalPKCS8PrivateKey(private)
	return certificate, key
}

// trustedFor writes a certificate as openssl x509 -trustout does.
func trustedFor(certificate []byte, trusted, rejected []asn1.ObjectIdentifier) string {
	settings, _ := asn1.Marshal(struct {
		Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
		Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
		Alias    string                  `asn1:"utf8"`
	}{trusted, rejected, "ours"})
	return block("TRUSTED CERTIFICATE", []byte(string(certificate)+string(settings)))
}

var (
	forServers = []asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 1}}
	forMail    = []asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 4}}
)

func TestPEMAsPeopleHaveIt(t *testing.T) {
	der, keyDER := selfSigned(t)
	certificate, key := block("CERTIFICATE", der), block("PRIVATE KEY", keyDER)
	clean := certificate + certificate + key
	forms := savedForms(clean)
	forms["trusted"] = trustedFor(der, forServers, forMail) + block("TRUSTED CERTIFICATE", der) + key
	forms["an old label"] = strings.ReplaceAll(clean, " CERTIFICATE", " X509 CERTIFICATE")
	forms["indented"] = "  " + strings.ReplaceAll(clean, "\n", "\n  ")
	forms["joined"] = strings.ReplaceAll(clean, "-\n-", "--")
	forms["from a variable"] = strings.ReplaceAll(clean, "\n", `\n`)
	forms["with notes"] = "Bag Attributes\n# -----BEGIN CERTIFICATE-----\n# old\n" + block("EC PARAMETERS", []byte{1}) + clean
	for form, content := range forms {
		c := loadFile(t, "{tls_cert: a, tls_key: a, upstream_ca_file: a}", "a", content)
		same(t, form, c.Listeners[0].Rules.Certificates[0].Certificate, [][]byte{der, der})
		same(t, form, string(c.Policy.Upstreams["default"].RootCAs), certificate+certificate)
	}
}

func TestADistrustedAuthorityIsLeftOut(t *testing.T) {
	good, _ := selfSigned(t)
	bad, _ := selfSigned(t)
	got, err := parseAuthorities([]byte(trustedFor(bad, nil, forServers) + trustedFor(good, nil, forMail) + trustedFor(bad, forMail, nil)))
	same(t, "authorities", fmt.Sprint(string(got), err), block("CERTIFICATE", good)+"<nil>")
}

func TestFaultsInKeyFilesNameTheLineAndTheCause(t *testing.T) {
	der, keyDER := selfSigned(t)
	certificate, key := block("CERTIFICATE", der), block("PRIVATE KEY", keyDER)
	const asCertificate, asKey = "{tls_cert: a, tls_key: good}", "{tls_cert: good, tls_key: a}"
	for _, c := range []struct{ policy, content, want string }{
		{asCertificate, block("CERTIFICATE REQUEST", der), "a:2: want certificates, but this block is of type CERTIFICATE REQUEST"},
		{asCertificate, block("PKCS7", der), "openssl pkcs7"},
		{asCertificate, block("CERTIFICATE", der[:99]), "a:2: the certificate cannot be read"},
		{asKey, block("OPENSSH PRIVATE KEY", der), "a:2: the OPENSSH PRIVATE KEY cannot be read"},
		{asKey, strings.Replace(key, "\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1), "a:2: the key is encrypted"},
		{"upstream_ca_file: a", certificate[:99] + "\n" + certificate, "a:2: a PEM block is damaged or cut off"},
		{"upstream_ca_file: a", trustedFor(der, nil, forServers), "a:2: the certificate's trust settings"},
		{"jwt: {public_key_file: a}", key + certificate[:99], "a:5: a PEM block is damaged or cut off"},
		{"jwt: {jwks_file: a}", "{\"keys\": [\n{},\n]}", "damaged in line 4"},
		{"jwt: {jwks_file: a}", "{\"keys\": [\n{\"kty\": \"RSA\", \"use\": \"enc\"}]}", `the one in line 3 has the use "enc"`},
		{"jwt: {public_key_file: a}", certificate + key, `block 2: it is of type "PRIVATE KEY"`},
		{"jwt: {jwks_url: ['https://a.example', 'https://b.example'], issuer: a}", "", "jwt.jwks_url: several URLs need as many issuers"},
	} {
		flag, _ := folder(t, "policy.yaml", c.policy, "a", "\n"+c.content, "good", certificate+key)
		wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), c.want)
	}
}

func TestIssuersAndTheirURLsMayBeLists(t *testing.T) {
	jwt := loadFile(t, "jwt: {issuer: [a, b], jwks_url: ['https://a.example', 'https://b.example']}").Policy.JWT
	same(t, "jwt", fmt.Sprintln(jwt.Issuer, jwt.OtherIssuers, jwt.JWKSURL, jwt.OtherJWKSURLs), "a [b] https://a.example [https://b.example]\n")
}

func TestDigestsAsToolsPrintThem(t *testing.T) {
	digest := sha256.Sum256([]byte("key"))
	got, err := parseDigests(fmt.Appendf(nil, "%x  -\n%[1]X *key\nSHA2-256(stdin)= %[1]x\n(stdin)= %[1]x\nSHA256 (key) = %[1]x\n", digest))
	same(t, fmt.Sprint(err), got, [][sha256.Size]byte{digest, digest, digest, digest, digest})
}

func FuzzPEMAgainstTheStandardEncoder(f *testing.F) {
	der, _ := selfSigned(f)
	f.Add([]byte(trustedFor(der, forServers, forMail)))
	f.Fuzz(func(t *testing.T, content []byte) {
		_, _ = parseAuthorities(content)
		blocks, err := readPEM([]byte(block("PUBLIC KEY", content)))
		if err != nil || len(blocks) != 1 || string(blocks[0].Bytes) != string(content) {
			t.Errorf("got %v, %v", blocks, err)
		}
	})
}
