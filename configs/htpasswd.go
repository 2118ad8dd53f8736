package configs

import (
	"errors"
	"fmt"
	"strings"

	"seawall/l7/policy"
)

func (b *builder) basicAuth(field **policy.BasicAuth) decoder {
	return single(func(texts []text) (err error) {
		*field = nil
		if isOff(texts[0].value) {
			return nil
		}
		*field, err = watchFile(b.files, "passwords", texts[0], parsePasswords)
		if err == nil && len((*field).Users) == 0 {
			b.warn("%s: %s names no user, so nobody is let in", texts[0].where, texts[0].path())
		}
		return err
	})
}

// parsePasswords reads lines of NAME:HASH, with nginx's :COMMENT if they have one. No error quotes a line, which may hold a password.
func parsePasswords(content []byte) (*policy.BasicAuth, error) {
	decoded, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	users, number := map[string]string{}, 0
	for line := range strings.Lines(decoded) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, rest, _ := strings.Cut(line, ":")
		hash, _, _ := strings.Cut(rest, ":")
		hash, _, _ = strings.Cut(hash, "#")
		name, hash = strings.TrimSpace(name), strings.TrimSpace(hash)
		switch {
		case name == "" || !policy.IsPasswordHash(hash):
			return nil, lineError{number, errors.New("want a name, a colon and a whole hash, as from: htpasswd -B FILE NAME; plain passwords and DES are not taken")}
		case users[name] != "":
			return nil, lineError{number, fmt.Errorf("the user %q is there twice", excerpt(name))}
		}
		users[name] = hash
	}
	return &policy.BasicAuth{Users: users}, nil
}
