// The launch templates that a caller makes.
import { tagList } from './account.ts';
import { answer } from './describe.ts';
import { tagsFor } from './instances.ts';
import { refuse } from './wire.ts';

export const templateActions = {
  CreateLaunchTemplate(account, input) {
    const { LaunchTemplateName: name, LaunchTemplateData: data = {}, DryRun } = input;
    if (!/^[\w().\-/]{3,128}$/.test(name))
      refuse('InvalidLaunchTemplateName.MalformedException', 'The name is invalid.');
    if (Object.keys(data).length === 0)
      refuse('MissingParameter', 'The request must contain the parameter LaunchTemplateData');
    if (DryRun) refuse('DryRunOperation', 'Request would have succeeded, but DryRun flag is set.', 412);
    if (account.templates.some(({ LaunchTemplateName }) => LaunchTemplateName === name))
      refuse('InvalidLaunchTemplateName.AlreadyExistsException', 'Launch template name already in use.');
    const Tags = tagList(tagsFor(input, 'launch-template'));
    return { LaunchTemplate: Object.assign(account.addTemplate(name, data), { Tags }) };
  },

  DescribeLaunchTemplates: (account, input) =>
    answer(
      account,
      'LaunchTemplates',
      account.templates,
      input,
      { 'launch-template-name': 'LaunchTemplateName' },
      [1, 200],
    ),

  DeleteLaunchTemplate(account, input) {
    const { LaunchTemplateId: id } = account.templateVersion(input);
    account.templates = account.templates.filter(({ LaunchTemplateId }) => LaunchTemplateId !== id);
    return {};
  },
};
