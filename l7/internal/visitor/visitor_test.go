package visitor

import (
	"net/http"
	"strings"
	"testing"
)

func TestCookieIsReadBackOnlyWithItsSecret(t *testing.T) {
	name := NewName()
	line := string(NewSigner([]byte("one")).AppendField(nil, name, true))
	cookie, err := http.ParseSetCookie(strings.TrimSpace(strings.TrimPrefix(line, "Set-Cookie:")))
	if err != nil || cookie.Name != CookieName || !cookie.HttpOnly || !cookie.Secure || cookie.Path != "/" {
		t.Fatalf("%q: %v", line, err)
	}
	if got, ok := NewSigner([]byte("one")).Read([]byte(cookie.Value)); !ok || got != name || name == NewName() {
		t.Errorf("read %x, %v", got, ok)
	}
	if _, ok := NewSigner([]byte("two")).Read([]byte(cookie.Value)); ok {
		t.Error("another secret reads it")
	}
	for i := range len(cookie.Value) {
		changed := []byte(cookie.Value)
		changed[i] ^= 0x20
		if _, ok := NewSigner([]byte("one")).Read(changed); ok {
			t.Errorf("%s is accepted", changed)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(version + strings.Repeat("A", 43))
	f.Fuzz(func(t *testing.T, value string) {
		if _, ok := NewSigner([]byte("one")).Read([]byte(value)); ok {
			t.Fatal("accepted")
		}
	})
}
