package configs

import "seawall/l7/policy"

func (b *builder) decodeMembers(e entry) error {
	members := new(policy.Members)
	b.policy.Members = members
	return fields{
		"cookies": words(&members.Cookies),
		"check":   scalar(&members.Check, parseText),
		"header":  scalar(&members.Header, parseText),
	}.decode(e)
}
