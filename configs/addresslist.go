package configs

import (
	"fmt"

	"seawall/netedge"
)

// ReadAddresses reads a file of addresses and ranges in the forms that --deny takes.
func ReadAddresses(path string) (*netedge.AddrSet, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	ranges, err := parseAddressList(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return netedge.NewAddrSet(ranges), nil
}
