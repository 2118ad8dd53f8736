package configs

import (
	"encoding/binary"
	"testing"
)

func readText(path string) (string, error) {
	content, err := readFile(path)
	if err != nil {
		return "", err
	}
	return decodeText(content)
}

func TestUTF16NeedsItsMark(t *testing.T) {
	const want = "UTF-16 with a byte order mark"
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		_, err := readList(toUTF16("192.0.2.7\n", order))
		wantError(t, err, want)
		flag, _ := folder(t, "policy.yaml", toUTF16("rate: 5/s\n", order))
		wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), "policy.yaml", want)
		_, err = parseSecret([]byte(toUTF16("abc\n", order)))
		wantError(t, err, want)
	}
}
