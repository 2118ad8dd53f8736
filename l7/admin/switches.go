package admin

import (
	"net/http"
	"time"

	"seawall/counters/cluster"
)

func (s *Server) setDryRun(c call) (any, error) {
	return s.setSwitch(c, "dry-run", s.options.Changes.SetDryRun)
}

func (s *Server) removeDryRun(c call) (any, error) {
	return s.removeSwitch("dry-run", c.Configured.DryRun, s.options.Changes.RemoveDryRun)
}

func (s *Server) setShield(c call) (any, error) {
	outcome, err := s.setSwitch(c, "the shield", s.options.Changes.SetShield)
	if err != nil {
		return nil, err
	}
	if inForce := s.options.State().InForce; inForce.Shield && inForce.DryRun {
		outcome.Notes = append(outcome.Notes, "dry-run is on, so the shield only counts what it would do; seawall dry-run off ends that")
	}
	return outcome, nil
}

func (s *Server) removeShield(c call) (any, error) {
	return s.removeSwitch("the shield", c.Configured.Shield, s.options.Changes.RemoveShield)
}

func (s *Server) setSwitch(c call, name string, set func(on bool, d time.Duration) error) (Outcome, error) {
	const example = `{"on":true,"duration":"30m"}`
	var change SwitchChange
	if err := decode(c.body, &change, example); err != nil {
		return Outcome{}, err
	}
	if change.On == nil {
		return Outcome{}, problemf(http.StatusBadRequest, "on is missing; want JSON such as %s", example)
	}
	d, err := decodeDuration(change.Duration)
	if err != nil {
		return Outcome{}, err
	}
	if err := set(*change.On, d); err != nil {
		return Outcome{}, err
	}
	return s.done(name+" is "+onOrOff(*change.On), d), nil
}

func (s *Server) removeSwitch(name string, isConfigured bool, remove func() (bool, error)) (Outcome, error) {
	if _, err := remove(); err != nil {
		return Outcome{}, err
	}
	return s.done(name+" follows the settings, and is "+onOrOff(isConfigured), 0), nil
}

func switchOf(override *cluster.Switch) *Switch {
	if override == nil {
		return nil
	}
	return &Switch{On: override.On, Until: wholeSeconds(override.Until)}
}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
