package routing

import (
	"net/netip"

	"seawall/l7/internal/classifier"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/wire"
)

// Fingerprints are those of a client's TLS, as a netedge.Conn has them.
type Fingerprints interface {
	JA4() []byte
	SteadyJA4() []byte
}

// Subject is a request as matchers see it. What is dear to find out is found when it is first needed.
type Subject struct {
	Request *wire.Request
	Client  netip.Addr
	// TLS and Atlas may be nil.
	TLS   Fingerprints
	Atlas *geo.Atlas
	// KnownCohort is 0 until Cohort is called.
	KnownCohort uint64
	// Proxied is set if the request came through a trusted proxy, whose TLS and order of fields are its own.
	Proxied bool

	// Rank counts if HasRank is set. Otherwise a matcher that needs it sets WantsRank, and the outcome is void.
	Rank               classifier.Rank
	HasRank, WantsRank bool

	hasASN, hasCountry bool
	country            [2]byte
	asn                uint32
}

// SetRank answers WantsRank.
func (s *Subject) SetRank(rank classifier.Rank) { s.Rank, s.HasRank, s.WantsRank = rank, true, false }

// JA4 returns the client's fingerprints, or nil.
func (s *Subject) JA4() (exact, steady []byte) {
	if s.TLS == nil || s.Proxied {
		return nil, nil
	}
	return s.TLS.JA4(), s.TLS.SteadyJA4()
}

// Cohort is worked out once, so call it before fields are removed.
func (s *Subject) Cohort() uint64 {
	if s.KnownCohort == 0 {
		_, steady := s.JA4()
		s.KnownCohort = cohort.Of(s.Request, steady, s.Proxied)
	}
	return s.KnownCohort
}

// ASN is 0 if it is not known.
func (s *Subject) ASN() uint32 {
	if !s.hasASN {
		s.asn, s.hasASN = s.Atlas.ASN(s.Client), true
	}
	return s.asn
}

// Country is zero if it is not known.
func (s *Subject) Country() [2]byte {
	if !s.hasCountry {
		s.country, s.hasCountry = s.Atlas.Country(s.Client), true
	}
	return s.country
}
