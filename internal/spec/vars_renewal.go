package spec

var renewalVars = &section{title: "Certificate renewal"}

var unbuiltRenewal = []unbuilt{
	{"auto_renew_certificates", "off", false, "spray installs no timer that renews certificates", "watch their expiry with spray status"},
}

var harmlessRenewal = []harmlessSet{
	{"auto_renew_certificates_systemd_calendar", onlyWithAnother},
}
