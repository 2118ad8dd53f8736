// Package geo finds an address's network operator and country in files of MaxMind's format, in the layouts
// of MaxMind, DB-IP and IPinfo. A damaged record reads as one that knows nothing.
package geo

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/oschwald/maxminddb-golang/v2"

	"seawall/l7/policy"
)

const (
	// remembered is how many decoded records a file keeps. Decoding allocates, where a look-up does not.
	remembered = 1 << 13
	// probed is how many networks are read to learn what a file knows.
	probed = 4096
)

// Where the layouts keep each fact. IPinfo's country is a code in some files, and a name in others.
var (
	asnPaths     = [][]any{{"autonomous_system_number"}, {"asn"}, {"traits", "autonomous_system_number"}}
	ownerPaths   = [][]any{{"autonomous_system_organization"}, {"as_name"}, {"name"}, {"traits", "autonomous_system_organization"}}
	countryPaths = [][]any{{"country", "iso_code"}, {"country_code"}, {"country"}, {"registered_country", "iso_code"}}
)

// Atlas is safe for concurrent use. A nil one knows nothing.
type Atlas struct{ asns, countries []*source }

// source is one fact of one file.
type source struct {
	file   *maxminddb.Reader
	decode func(maxminddb.Result) uint32
	// known holds a record's offset, from 1, above its value.
	known [remembered]atomic.Uint64
}

// FileError is a fault in one of the files given to Open.
type FileError struct {
	Index int
	error
}

// Open keeps the files' bytes, which must not change. It returns nil for none.
func Open(files [][]byte) (*Atlas, *FileError) {
	if len(files) == 0 {
		return nil, nil
	}
	a := &Atlas{}
	for i, content := range files {
		if err := a.add(content); err != nil {
			return nil, &FileError{i, err}
		}
	}
	return a, nil
}

func (a *Atlas) add(content []byte) error {
	const gzipStart, zipStart, tarMarkAt = "\x1f\x8b", "PK\x03\x04", 257
	isTar := len(content) > tarMarkAt && bytes.HasPrefix(content[tarMarkAt:], []byte("ustar"))
	if isTar || bytes.HasPrefix(content, []byte(gzipStart)) || bytes.HasPrefix(content, []byte(zipStart)) {
		return errors.New("the file is an archive; unpack it, and name the .mmdb file")
	}
	file, err := maxminddb.OpenBytes(content)
	if err != nil {
		return fmt.Errorf("the file is not in MaxMind's format (.mmdb), or is cut short: %w", err)
	}
	var hasASN, hasCountry bool
	left := probed
	for record := range file.Networks() {
		if record.Err() != nil {
			return fmt.Errorf("the file is damaged: %w", record.Err())
		}
		hasASN, hasCountry = hasASN || decodeASN(record) != 0, hasCountry || decodeCountry(record) != 0
		if left--; left == 0 || hasASN && hasCountry {
			break
		}
	}
	if hasASN {
		a.asns = append(a.asns, &source{file: file, decode: decodeASN})
	}
	if hasCountry {
		a.countries = append(a.countries, &source{file: file, decode: decodeCountry})
	}
	if !hasASN && !hasCountry {
		return fmt.Errorf("the file, of type %q, holds neither ASNs nor countries", file.Metadata.DatabaseType)
	}
	return nil
}

// textAt returns a string or a number as text, and nothing for any other value.
func textAt(record maxminddb.Result, path []any) string {
	var text string
	if record.DecodePath(&text, path...) == nil {
		return strings.TrimSpace(text)
	}
	var number uint64
	if record.DecodePath(&number, path...) == nil {
		return fmt.Sprint(number)
	}
	return ""
}

func decodeASN(record maxminddb.Result) uint32 {
	for _, path := range asnPaths {
		if asn, ok := policy.ParseASN(textAt(record, path)); ok {
			return asn
		}
	}
	return 0
}

func decodeCountry(record maxminddb.Result) uint32 {
	for _, path := range countryPaths {
		if code, ok := policy.ParseCountry(textAt(record, path)); ok {
			return uint32(code[0])<<8 | uint32(code[1])
		}
	}
	return 0
}

func lookUp(sources []*source, addr netip.Addr) uint32 {
	for _, s := range sources {
		record := s.file.Lookup(addr)
		if !record.Found() {
			continue
		}
		offset := uint64(record.Offset()) + 1
		slot := &s.known[offset%remembered]
		known := slot.Load()
		if known>>32 != offset {
			known = offset<<32 | uint64(s.decode(record))
			slot.Store(known)
		}
		if value := uint32(known); value != 0 {
			return value
		}
	}
	return 0
}

// HasASNs reports whether any file knows them.
func (a *Atlas) HasASNs() bool { return a != nil && a.asns != nil }

// HasCountries reports whether any file knows them.
func (a *Atlas) HasCountries() bool { return a != nil && a.countries != nil }

// ASN is 0 if it is not known.
func (a *Atlas) ASN(addr netip.Addr) uint32 {
	if a == nil {
		return 0
	}
	return lookUp(a.asns, addr)
}

// Country is zero if it is not known.
func (a *Atlas) Country(addr netip.Addr) (code [2]byte) {
	if a == nil {
		return code
	}
	packed := lookUp(a.countries, addr)
	return [2]byte{byte(packed >> 8), byte(packed)}
}

// Owner names the operator of an address's network, if a file does. It is not for the request path.
func (a *Atlas) Owner(addr netip.Addr) string {
	for i := 0; a != nil && i < len(a.asns); i++ {
		record := a.asns[i].file.Lookup(addr)
		for _, path := range ownerPaths {
			if name := textAt(record, path); name != "" {
				return name
			}
		}
	}
	return ""
}
