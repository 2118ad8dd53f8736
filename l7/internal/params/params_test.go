package params

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"seawall/l7/internal/wire"
)

const (
	jsonType  = "Content-Type: application/json\r\n"
	formType  = "Content-Type: application/x-www-form-urlencoded; charset=UTF-8\r\n"
	partsType = "Content-Type: Multipart/Form-Data; charset=utf-8; Boundary=\"b;1\"\r\n"
)

func fieldsOf(lines string) *wire.Fields {
	var request wire.Request
	if _, err := new(wire.Parser).Request(&request, []byte("POST / HTTP/1.1\r\nHost: a\r\n"+lines+"\r\n")); err != nil {
		panic(err)
	}
	return &request.Fields
}

// outcome is the value, then ! for a conflict and ? for a partial search.
func (s *Search) outcome() string {
	text := string(s.Value())
	if s.Conflict {
		text += "!"
	}
	if s.Partial {
		text += "?"
	}
	return text
}

var testBuffer [BufferSize]byte

func searchBody(lines, text, name string) *Search {
	body, err := ReadBody(fieldsOf(lines), strings.NewReader(text), int64(len(text)), &testBuffer)
	if err != nil {
		panic(err)
	}
	s := new(Search)
	s.Body(&body, NewName(name))
	return s
}

func part(disposition, value string) string {
	return "--b;1\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
}

func TestBodyFields(t *testing.T) {
	const end = "--b;1--\r\n"
	phone, padding := part(`name="contact[phone]"`, "12"), strings.Repeat("x", BufferSize)
	file := part(`name="f"; filename="a.bin"`, padding)
	for i, c := range []struct{ lines, body, want string }{
		{jsonType, `{"contact":{"phone":"12"}}`, "12"},
		{jsonType, "\xef\xbb\xbf \r\n{ \"a\" : [ {\"phone\":\"}]\\\"\"} ] , \"Contact\" : { \"PHONE\" : 12 } }", "12"},
		{jsonType, `{"contact.phone":" 12 "}`, "12"},
		{jsonType, `{"c\u006fntact":{"phone":"\u0031\ud83d\ude00\/\n2"}}`, "1😀/\n2"},
		{jsonType, `[{"contact":[{"phone":["12","12"]}]}]`, "12"},
		{jsonType, `{"contact":{"phone":"12","phone":"13"}}`, "12!"},
		{jsonType, `{"contact":{"phone":null,"phones":"1","phone":{"a":1},"phone":""},"phone":"2"}`, ""},
		{jsonType, `{"a":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `,"contact":{"phone":"12"}}`, "12"},
		{jsonType, strings.Repeat("[", 5000), "?"},
		{jsonType, `{"contact":{"phone":"12`, "?"},
		{jsonType, `{"a":"` + padding + `","contact":{"phone":"12"}}`, "?"},
		{jsonType + "Content-Encoding: gzip\r\n", "\x1f\x8b", "?"},
		{"Content-Type: text/plain\r\n", `{"contact":{"phone":"12"}}`, "12"},
		{"Content-Type: text/xml\r\n", `<phone>12</phone>`, "?"},
		{formType, `{"contact":{"phone":"12"}}`, "12"},
		{formType, "a=1&contact%5Bphone%5D=%2B1+2%zz", "+1 2%zz"},
		{formType, "contact.phone=&contact.phone=12&xcontact.phone=3", "12"},
		{formType, "contact.phone=12&contact[phone][]=13", "12!"},
		{formType, "a=1&contact.phone=12" + padding, "?"},
		{"", "contact.phone=12", "12"},
		{partsType, "preamble\r\n" + part(`name=a`, "contact.phone") + phone + end, "12"},
		{partsType, strings.ReplaceAll(phone+end, "\r", ""), "12"},
		{partsType, part(`filename="x; name=contact.phone"; name="b"`, "12") + end, ""},
		{partsType, phone + part(`name=contact.phone`, "13") + end, "12!"},
		{partsType, part("name=contact.phone\r\nContent-Transfer-Encoding: base64", "MTI=") + end, "MTI=!"},
		{partsType, phone + file + end, "12?"},
		{partsType, file + phone + end, "12?"},
		{partsType, phone, "?"},
		{"Content-Type: multipart/form-data\r\n", phone + end, "?"},
	} {
		if got := searchBody(c.lines, c.body, "contact.phone").outcome(); got != c.want {
			t.Errorf("%d: %.80q gives %.80q, want %q", i, c.body, got, c.want)
		}
	}
}

func TestUntouchedFieldsAreNotFilled(t *testing.T) {
	for value, want := range map[string]bool{`""`: false, `" "`: false, "null": false, "false": false, "0": false, "[]": false, `"x"`: true, "true": true, `["","x"]`: true} {
		if got := searchBody(jsonType, `{"website":`+value+`}`, "website").Filled; got != want {
			t.Errorf("%s: filled is %v", value, got)
		}
	}
}

func TestCookiesAndHeaders(t *testing.T) {
	fields := fieldsOf("Cookie: xsid=1; j={\"a\":\"b\"}; sid=\r\nCookie: sid = \"a%2Bb+c\" ;sid=later\r\n" +
		"X-Key: 1\r\nx_key: 2\r\nX-Gone: 3\r\nConnection: x-gone\r\n")
	var s Search
	if s.Cookie(fields, "sid"); s.outcome() != "a+b+c" {
		t.Errorf("cookie %q", s.outcome())
	}
	for name, want := range map[string]string{"x-key": "1!", "x-gone": "", "x-none": ""} {
		s.Reset()
		if s.Header(fields, name); s.outcome() != want {
			t.Errorf("%s is %q, want %q", name, s.outcome(), want)
		}
	}
}

func TestFindsWhatTheStandardLibraryWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.MapOf(rapid.StringMatching(`[a-c]{1,2}`), rapid.String()).Draw(t, "values")
		var parts bytes.Buffer
		form, writer := url.Values{}, multipart.NewWriter(&parts)
		for name, value := range values {
			form.Set(name, value)
			_ = writer.WriteField(name, value)
		}
		writer.Close()
		document, _ := json.Marshal(values)
		for lines, body := range map[string]string{
			jsonType: string(document), formType: form.Encode(), "Content-Type: " + writer.FormDataContentType() + "\r\n": parts.String(),
		} {
			for _, name := range []string{"a", "b", "ab"} {
				if got, want := searchBody(lines, body, name).outcome(), strings.TrimSpace(values[name]); got != want {
					t.Fatalf("%s in %q is %q, want %q", name, body, got, want)
				}
			}
		}
	})
}

func FuzzBody(f *testing.F) {
	f.Add(`{"x":[1,{"a":2}],"a":"\u00e9\\"}`)
	f.Add("a=1&b=%4")
	f.Add(part("name=a", "1") + "--b;1--")
	f.Fuzz(func(t *testing.T, body string) {
		searchBody(formType, body, "a.b")
		searchBody(partsType, body, "a")
		s := searchBody(jsonType, body, "a")
		var model map[string]any
		if json.Unmarshal([]byte(body), &model) != nil || s.Conflict || s.Partial || strings.ToValidUTF8(body, "") != body {
			return
		}
		if want, _ := model["a"].(string); strings.TrimSpace(want) != "" && string(s.Value()) != strings.TrimSpace(want) {
			t.Fatalf("found %q, want %q", s.Value(), want)
		}
	})
}

func FuzzCookie(f *testing.F) {
	f.Add(`a=1; sid="x"`)
	f.Fuzz(func(t *testing.T, line string) {
		if wire.IsFieldValue([]byte(line)) {
			if value := Cookie(fieldsOf("Cookie: "+line+"\r\n"), "sid"); !strings.Contains(line, string(value)) || bytes.Contains(value, []byte(";")) {
				t.Fatalf("found %q", value)
			}
		}
	})
}
