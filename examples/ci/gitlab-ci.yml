# Copy this to .gitlab-ci.yml. The runner needs spray, and SSH to the hosts.
# Add ANSIBLE_PRIVATE_KEY_FILE and ANSIBLE_VAULT_PASSWORD_FILE as protected variables of the type File.
variables:
  SPRAY_OPERATOR: $GITLAB_USER_LOGIN

stages: [check, plan, apply]

check:
  stage: check
  script: ./job.sh check

plan:
  stage: plan
  script: ./job.sh plan
  artifacts: {paths: [change.plan]}
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

apply:
  stage: apply
  script: ./job.sh apply
  resource_group: cluster
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual

drift:
  stage: plan
  script: ./job.sh drift
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
