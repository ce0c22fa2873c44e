package spec

var renewalVars = &section{title: "Certificate renewal", perHost: true}

var (
	autoRenew = declare(renewalVars, boolean, "auto_renew_certificates", "false",
		"Give the control plane a timer that [renews its certificates](certificates.md).")
	renewCalendar = declare(renewalVars, matching("a calendar event of systemd", `[\w*~][\w *~,.:/+-]*`), "auto_renew_certificates_systemd_calendar",
		"Mon *-*-1,2,3,4,5,6,7 03:00:00", "When it fires. Control planes with the same time take turns.")
)
