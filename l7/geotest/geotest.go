// Package geotest writes files of MaxMind's format for Seawall's own tests. It is not for outside use, and may change.
package geotest

import (
	"bytes"
	"net"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
)

// File returns a file that has a record for each range.
func File(t testing.TB, records map[string]mmdbtype.Map) []byte {
	t.Helper()
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Test", IncludeReservedNetworks: true, BuildEpoch: 1})
	for text, record := range records {
		var network *net.IPNet
		if err == nil {
			_, network, err = net.ParseCIDR(text)
		}
		if err == nil {
			err = tree.Insert(network, record)
		}
	}
	var file bytes.Buffer
	if err == nil {
		_, err = tree.WriteTo(&file)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// Place is a record in MaxMind's layout.
func Place(asn uint32, owner, country string) mmdbtype.Map {
	return mmdbtype.Map{
		"autonomous_system_number": mmdbtype.Uint32(asn), "autonomous_system_organization": mmdbtype.String(owner),
		"country": mmdbtype.Map{"iso_code": mmdbtype.String(country)},
	}
}
