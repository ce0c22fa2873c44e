# Makes Debian 13 a stand-in for a minimal RHEL 10. Programs that such a host may lack move into RPMs of RHEL's names.
mkdir /repository /tmp/build
cd /tmp/build

# package NAME VERSION RELEASE FILE... moves the files into an RPM.
package() {
	name=$1 version=$2 release=$3
	shift 3
	mkdir "$name"
	cp -a --parents "$@" "$name"
	printf '%s\n' "Name: $name" "Version: $version" "Release: $release" "Summary: $name" 'License: various' 'AutoReqProv: no' \
		'%description' "$name" '%install' "cp -a $PWD/$name/. %{buildroot}" '%files' "$@" >spec
	rpmbuild --quiet -bb --define '_rpmdir /repository' --define '__os_install_post %{nil}' --define '_build_id_links none' spec
	rm "$@"
}

package conntrack-tools 1 1 /usr/sbin/conntrack
package iproute 1 1 /usr/bin/ip /usr/sbin/ip
package ipvsadm 1 1 /usr/sbin/ipvsadm
package curl 1 1 /usr/bin/curl
package tar 1 1 /usr/bin/tar
createrepo_c --quiet /repository

cd /
rm -r /tmp/build /usr/bin/apt /usr/bin/apt-get /usr/bin/dpkg /usr/bin/dpkg-query /etc/debian_version /etc/os-release
printf '%s\n' 'NAME="A stand-in for RHEL"' ID=rocky 'ID_LIKE="rhel centos fedora"' VERSION_ID=10.0 >/etc/os-release
mkdir -p /etc/dnf/vars
echo 10 >/etc/dnf/vars/releasever
# The lab gives the link its address and the resolver its server, where RHEL has a profile for them.
printf '%s\n' '[main]' 'no-auto-default=*' 'rc-manager=unmanaged' >/etc/NetworkManager/conf.d/lab.conf
