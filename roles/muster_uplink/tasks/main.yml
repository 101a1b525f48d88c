- name: Pass the nodes' traffic on
  when: muster_plan.uplink is not none
  block:
    - name: See whether the head has nftables
      ansible.builtin.command: ls /usr/sbin/nft /usr/sbin/sysctl
      register: muster_uplink_found
      changed_when: false
      failed_when: false

    - name: Install nftables from Debian's mirrors
      ansible.builtin.apt:
        name: [nftables, procps]
        install_recommends: false
        update_cache: true
      when: muster_uplink_found.rc != 0

    - name: Load the uplink's rules
      muster_service:
        name: muster-uplink
        keep: true
        files:
          /etc/muster/uplink.nft: "{{ lookup('ansible.builtin.template', 'uplink.nft.j2') }}"
          /etc/systemd/system/muster-uplink.service: "{{ lookup('ansible.builtin.template', 'muster-uplink.service.j2') }}"

- name: Remove the rules of an uplink that is gone
  muster_service:
    name: muster-uplink
    state: stopped
  when: muster_plan.uplink is none
