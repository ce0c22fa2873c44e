# The 50 tasks of tasks.go. To Ansible an item of a loop costs what a task does.
- hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Packages
      ansible.builtin.apt: {name: "{{ item }}", state: present}
      loop: [curl, iptables]
    - name: Directories
      ansible.builtin.file: {path: "/srv/app/part{{ item }}", state: directory, mode: "0750"}
      loop: "{{ range(8) | list }}"
    - name: Files
      ansible.builtin.copy: {dest: "/srv/app/part{{ item % 8 }}/file{{ item }}.conf", content: "number = {{ item }}\n", mode: "0644"}
      loop: "{{ range(12) | list }}"
    - name: Templates
      ansible.builtin.template: {dest: "/srv/app/part{{ item }}/host.conf", src: host.conf.j2, mode: "0640"}
      loop: "{{ range(8) | list }}"
    - name: Links
      ansible.builtin.file: {path: "/srv/app/link{{ item }}", src: "/srv/app/part{{ item }}", state: link}
      loop: "{{ range(4) | list }}"
    - name: Lines
      ansible.builtin.lineinfile: {path: /srv/app/settings, line: "key{{ item }} = on", create: true, mode: "0644"}
      loop: "{{ range(8) | list }}"
    - name: Commands
      ansible.builtin.command: {cmd: "touch /srv/app/done{{ item }}", creates: "/srv/app/done{{ item }}"}
      loop: "{{ range(6) | list }}"
    - name: Services
      ansible.builtin.systemd: {name: "{{ item }}", state: started}
      loop: [ssh, systemd-journald]
