- name: Make the plan, and have it confirmed
  ansible.builtin.import_tasks: plan.yml

- name: Take turns until all is done
  ansible.builtin.include_tasks: turns.yml
  when: muster_reimage_answer.confirmed
